"""Paper and live trading: a deployment, its desk, and the commands of its operators."""
