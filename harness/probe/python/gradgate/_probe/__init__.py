"""Records a PyTorch training. It judges nothing, draws no random number and issues no collective."""
