"""The teaching benchmark for the recipes in docs/examples/recipes."""
