"""`python -m panoworld_workflows`, which is how a cluster job runs the code that was shipped with it."""

from panoworld_workflows.cli.main import main

main()
