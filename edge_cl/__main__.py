from edge_cl.cli import main

main()
