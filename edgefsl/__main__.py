from edgefsl.cli.main import main

main()
