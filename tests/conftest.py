def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=200, help="how many seeds the fault simulation runs")
    parser.addoption("--first-seed", type=int, default=0, help="the first seed of the fault simulation")
