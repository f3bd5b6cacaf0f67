from cloudtracks.cli.app import main

main()
