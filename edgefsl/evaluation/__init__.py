"""Episodes, the papers' protocols and their reports. Nothing here needs torch until a checkpoint is evaluated."""
