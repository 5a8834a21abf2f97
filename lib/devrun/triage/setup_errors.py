"""A host, an install or a request that does not fit the cards. No reset mends these."""

from __future__ import annotations

from functools import partial

from devrun.results.finding import Kind
from devrun.triage.rules import Weight, family

_setup = partial(family, Kind.DEVICE_INIT)

RULES = (
    family(
        Kind.CONTENTION,
        "Another process, probably a stale one, holds the card's host memory.",
        "Find it with devrun status, and have its owner end it. A reset does not help.",
        """
        Sysmem mapped at unexpected NOC address
        another process is already holding the sysmem
        """,
    ),
    family(
        Kind.CONTENTION,
        "No TLB window, through which the host reaches the card, could be had. Most often other processes hold them.",
        "devrun status or /proc/driver/tenstorrent/N/pids lists who has the card open. If nobody else has, this "
        "process may have opened it many times, or the driver may be too old.",
        """
        Failed to allocate the TLB with size {}
        Failed to allocate TLB window
        tt_tlb_alloc failed with error code {}
        Failed to reserve tlb for NOC IO
        """,
    ),
    _setup(
        "The driver could not use its lock file in /dev/shm.",
        "Look at the owner and the mode of the TT_UMD_LOCK files there, and at the free space. Remove one only "
        "while no process has a card open.",
        """
        shm_open() failed for mutex
        shm_open failed for mutex
        ftruncate() failed for mutex
        mmap() failed for mutex
        is not as expected {} for mutex
        """,
    ),
    _setup(
        "The kernel driver (tt-kmd) is too old for this software.",
        "Install a newer tt-kmd and load it. /sys/module/tenstorrent/version shows the one in use.",
        """
        requires KMD {} or newer
        KMD version must be at least
        requires Tenstorrent driver version
        Unsupported driver version: {}
        need to update to a newer version of tt-kmd
        """,
    ),
    _setup(
        "The card's firmware is not a version that this software accepts, or differs between chips.",
        "Compare the versions in tt-smi with those that this release asks for. If they are wrong, flash one bundle "
        "on every card with tt-flash.",
        """
        is older than the minimum compatible version
        is older than the minimum supported version
        Firmware bundle version mismatch
        ETH FW version mismatch
        Firmware update is required
        Blackhole requires FW >=
        FW versions are not the same across
        SW/FW major version number out of sync
        SW version is newer than FW version
        Versions are expected to be consistent across all nodes
        not recognized by FW
        not recognized by ARC f
        Unsupported fw version, got {}
        Unsupported FW version {}
        Exception: Message {} not recognized
        Unsupported telemetry version {}
        """,
    ),
    _setup(
        "The kernel driver (tt-kmd) is not loaded.",
        "Load it with modprobe tenstorrent. After a kernel update, dkms status shows whether it was built again.",
        """
        No Tenstorrent driver detected
        Module tenstorrent not found
        could not insert 'tenstorrent'
        """,
    ),
    _setup(
        "No card was found.",
        "Check lspci -d 1e52:, /dev/tenstorrent, TT_VISIBLE_DEVICES and, in a container, --device. devrun doctor "
        "looks at the last three.",
        """
        No chips detected
        no chips were detected
        No Tenstorrent devices detected
        No TT hardware detected
        cannot access '/dev/tenstorrent
        """,
    ),
    _setup(
        "A card's device file could not be opened.",
        "Go by the system's error in the message. Check that this number is in /dev/tenstorrent, where it can change "
        "with a reset, its permissions, and in a container --device. dmesg shows a card that has left the bus.",
        """
        Failed to open device /dev/tenstorrent/{}
        tt_device_open failed with error code {}
        DeviceOpenFailed {
        Could not open chip on pci interface {}
        Could not open TT-PCI device
        Error accessing board at PCI index {}
        """,
    ),
    _setup(
        "The card's PCIe memory (a BAR) could not be mapped.",
        "Look in lspci -vv and dmesg for regions that were not assigned, which needs Above 4G decoding in the BIOS, "
        "or for a card that has left the bus.",
        """
        BAR{}mapping failed for device {}
        has no BAR{} mapping
        Failed to map bar0 for {}
        PCI bar could not be mapped
        """,
    ),
    _setup(
        "The host's huge pages, through which it talks to the card, are missing or not usable.",
        "Set up 1 GB huge pages on the card's NUMA node, and mount /dev/hugepages-1G into any container. "
        "A reset does not help.",
        """
        no huge page mount found
        Mapping a hugepage failed
        Failed to pin pages for hugepage
        Did not find physical_device_id: {} in numanode_mask
        Hugepages are not allocated
        Hugepages must be successfully initialized
        Hugepage mapping size is 0
        No hugepage mapping at device
        creating hugepage mapping file failed
        open_hugepage_file failed
        Insufficient NumHugepages
        Querying size for a host channel that does not exist
        IOMMU is required for sysmem without hugepages
        """,
    ),
    _setup(
        "The host has fewer huge pages than the driver wants for this card. Runs that need no more log this too.",
        "If the run failed or hung, set up more 1 GB huge pages. A reset does not help.",
        "NumHostMemChannels: {} less than target",
        weight=Weight.HAZARD,
    ),
    _setup(
        "Host memory could not be pinned or mapped for the card.",
        "dmesg has the driver's reason. Check the IOMMU's mode, the free memory and ulimit -l, and whether another "
        "process has the card open.",
        """
        Failed to pin pages for DMA
        Failed pinning pages
        Failed to allocate memory for device/host shared buffer
        Failed to allocate sysmem buffer
        Cannot map buffer of size {} with IOMMU disabled
        IOMMU state mismatch
        DMA buffer allocation on device {} failed
        DMA buffer mapping failed for device {}
        pin_user_pages_longterm failed
        could only pin {} pages
        dma_map_sg failed
        """,
    ),
    _setup(
        "More devices were asked for than are visible, or one that is not there.",
        "Compare the request with tt-smi -ls and TT_VISIBLE_DEVICES. If the machine should have more, a card or an "
        "ethernet link is down.",
        """
        Requested mesh shape {} devices are available
        Requested mesh is too big
        Device index {} out of range. There are
        is out of bounds for the system mesh shape
        Invalid {} in TT_VISIBLE_DEVICES
        in TT_VISIBLE_DEVICES: {} did not match any devices
        Provided UMD ID {} is out of range
        """,
    ),
    _setup(
        "The runtime has no mesh descriptor for this set of cards.",
        "Name one that fits in TT_MESH_GRAPH_DESC_PATH, or choose a supported set of cards with TT_VISIBLE_DEVICES.",
        """
        mesh graph descriptor path must be specified
        esh graph descriptor file not found
        No mesh graph descriptor found
        Cannot find mesh graph descriptor
        Chips with differing architectures detected
        """,
    ),
    family(
        Kind.OTHER,
        "The program uses the fabric in a way that its set-up does not allow.",
        "Call set_fabric_config once, before any device is opened. Open the whole mesh, and take submeshes from it.",
        """
        Trying to get un-initialized fabric context
        Fabric is being used but Device {} is not active
        Tried to override previous value of fabric config
        SetFabricConfig({}) is not allowed while devices
        All devices must be opened for Fabric
        Modifying control plane requires no devices to be active
        """,
    ),
    family(
        Kind.OTHER,
        "The fabric has no route between two chips that an operation connects.",
        "Check that the operation's topology and axis fit the fabric configuration and the mesh: a ring needs a link "
        "between its ends. If they fit, see with tt-metal's test_system_health whether a link is down.",
        "Could not find any forwarding direction from src {}",
    ),
    family(
        Kind.OTHER,
        "The program names a core that this chip does not have. Grids differ by chip, harvesting and dispatch cores.",
        "Compare the core in the message with compute_with_storage_grid_size(), and look for a hard-coded grid.",
        """
        No core coordinate found at location
        No core type found for system
        exceeds device compute grid
        cannot be placed on dispatch cores
        """,
    ),
    family(
        Kind.OTHER,
        "The runtime cannot find its own files.",
        "Point TT_METAL_RUNTIME_ROOT (TT_METAL_HOME in older releases) at the checkout or the installed ttnn "
        "package that is in use.",
        """
        Root Directory is not set
        Failed to determine TT-Metal root directory
        TT_METAL_HOME is not set
        device descriptor file {} does not exist
        SoC descriptor file does not exist
        """,
    ),
    family(
        Kind.OTHER,
        "A library does not load: it is missing, or was built against another version.",
        "Install or build it from the same version as the rest. Look in LD_LIBRARY_PATH and PYTHONPATH for another.",
        """
        .so{}undefined symbol: {}
        cannot open shared object file
        version `GLIBC{} not found
        """,
    ),
)
