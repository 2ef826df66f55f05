"""Ridge regression, and the factorisations that all losses share."""
