"""Physics of any MuJoCo model. Only an env that holds one loads this package."""
