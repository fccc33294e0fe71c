"""The policy, the rules and the gate: pure functions of an order and a snapshot."""
