# Two by two: the least that shows a kernel's split of work, semaphores and multicast in both directions.
galaxy: # the product name that the runtime gives to a chip with no harvested rows
  row:
    1: &grid
      compute_with_storage_grid_range: {start: [0, 0], end: [1, 1]}
      storage_cores: []
      dispatch_cores: []
      dispatch_core_type: tensix
    2: *grid
