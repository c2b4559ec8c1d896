"""The bandwidth detector: pure and online, for the collector and for `topowatch backtest`."""
