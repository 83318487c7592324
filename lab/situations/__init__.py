"""What a test puts a cluster into: an owner's earlier set-up, a pending update, a fault."""
