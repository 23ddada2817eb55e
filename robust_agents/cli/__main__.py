from robust_agents.cli.main import main

main()
