"""How other libraries call cudrv. The core never imports this, and each module imports only its own library."""
