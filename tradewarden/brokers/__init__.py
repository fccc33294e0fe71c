"""The broker protocol, the paper broker and Alpaca."""
