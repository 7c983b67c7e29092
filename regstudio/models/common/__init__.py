"""Code shared by several models. The parent package holds the contract and one module per model."""
