from dst_nb.cli.main import main

main()
