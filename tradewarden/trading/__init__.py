"""The order desk, which is the one door to a broker, and the cycle."""
