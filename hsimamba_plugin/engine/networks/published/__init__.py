"""HSIMamba as published by Yang et al. (2024)."""
