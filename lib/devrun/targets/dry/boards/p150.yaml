# One p150: a Blackhole chip with two columns of cores harvested, which leaves an 11x10 grid for kernels.
arch: {0: blackhole}
chips: {}
ethernet_connections: []
chips_with_mmio: [{0: 0}]
harvesting:
  0: {noc_translation: true, harvest_mask: 192, dram_harvesting_mask: 0, eth_harvesting_mask: 288, pcie_harvesting_mask: 2}
boards:
  - [{board_id: 0x0000040000000001}, {board_type: p150}, {chips: [0]}]
