"""XBART and BART forests: estimators, samplers, stored draws and their inspection."""
