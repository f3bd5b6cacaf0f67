# Registered by `python deploy/stack.py`, which sets the CLOUDTRACKS_ variables. See docs/deploy.md.
# The server stores all of this, so no secret belongs here.
name: cloudtracks
prefect-version: 3.10.0

definitions:
  cpu: &cpu
    name: cpu
    job_variables: &quiet
      env:
        DO_NOT_TRACK: "1"
  gpu: &gpu
    name: gpu
    job_variables: *quiet
  scan: &scan
    # With no model here or in the run's parameters, a run goes on with the catalogue's own, and makes no new one.
    model: "{{ $CLOUDTRACKS_MODEL }}"
    patterns: "{{ $CLOUDTRACKS_PATTERNS }}"
    out: "{{ $CLOUDTRACKS_OUT }}"
    regions: "{{ $CLOUDTRACKS_REGIONS }}"
    scheduler: "{{ $CLOUDTRACKS_SCHEDULER }}"
    token_block: "{{ $CLOUDTRACKS_TOKEN_BLOCK }}"

deployments:
  - name: default
    entrypoint: flows/scan_archive.py:scan_archive
    description: Scan the days from `start` to `end`.
    work_pool: *cpu
    parameters: *scan

  - name: gpu
    entrypoint: flows/scan_archive.py:scan_archive
    description: Scan the days from `start` to `end` on a machine with a GPU.
    work_pool: *gpu
    parameters: *scan

  - name: scheduled
    entrypoint: flows/scan_archive.py:scan_archive
    description: Work through the range a few hours at a time, and then keep up with late and failed granules.
    work_pool: *cpu
    # No concurrency limit: runs may overlap safely, and a limit's slot is never freed after a power cut.
    schedules:
      - slug: catch-up
        interval: 21600
        active: false  # until deploy/stack.py is given --start, which also starts the first run at once
    parameters:
      <<: *scan
      start: "{{ $CLOUDTRACKS_START }}"
      end: "{{ $CLOUDTRACKS_END }}"
      catch_up: true
      hours: 5.5

  - name: default
    entrypoint: flows/completeness.py:completeness
    description: Plant tracks in a sample of the catalogue's scenes, so that its changes can be corrected.
    work_pool: *cpu
    parameters:
      catalogue: "{{ $CLOUDTRACKS_OUT }}"
      token_block: "{{ $CLOUDTRACKS_TOKEN_BLOCK }}"

  - name: default
    entrypoint: flows/train_benchmark.py:train_benchmark
    description: Train and score every model on one GPU.
    work_pool: *gpu
    parameters:
      out: runs/benchmark

  - name: spread
    entrypoint: flows/train_benchmark.py:train_benchmark
    description: The same, with the training runs spread over the GPU pool. Its workers must share `out`.
    work_pool: *cpu
    parameters:
      out: runs/benchmark
      deployment: train-run/gpu

  - name: gpu
    entrypoint: flows/train_benchmark.py:train_run
    description: One training run of train-benchmark/spread.
    work_pool: *gpu

  - name: default
    entrypoint: flows/train_patterns.py:train_patterns
    description: Train cloud-pattern models on the Kaggle folder in `data`. The preset "paper" needs a real GPU.
    work_pool: *gpu
    parameters:
      out: runs/patterns

  - name: default
    entrypoint: flows/ships.py:match_ships
    description: Give the catalogue's tracks their ships, from the `winds` and `ais` on the worker's machine.
    work_pool: *cpu
    parameters:
      catalogue: "{{ $CLOUDTRACKS_OUT }}"
