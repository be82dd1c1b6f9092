"""Reading, writing, sieving and vectorizing class maps, and writing styles and vector layers."""
