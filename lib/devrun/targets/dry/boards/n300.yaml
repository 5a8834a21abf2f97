# One n300: two Wormhole chips, each with two rows harvested. The second is reached over two Ethernet links.
arch: {0: wormhole_b0, 1: wormhole_b0}
chips: {0: [0, 0, 0, 0], 1: [1, 0, 0, 0]}
ethernet_connections:
  - [{chip: 0, chan: 8}, {chip: 1, chan: 0}]
  - [{chip: 0, chan: 9}, {chip: 1, chan: 1}]
chips_with_mmio: [{0: 0}]
harvesting:
  0: &two_rows {noc_translation: true, harvest_mask: 48}
  1: *two_rows
boards:
  - [{board_id: 0x0100014000000001}, {board_type: n300}, {chips: [0, 1]}]
