from genesift.cli.app import main

main()
