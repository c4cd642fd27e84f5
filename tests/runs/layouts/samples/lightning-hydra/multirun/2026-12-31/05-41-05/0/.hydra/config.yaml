lr: 0.1
seed: 1
pause: 0
loggers:
- csv
- tb
