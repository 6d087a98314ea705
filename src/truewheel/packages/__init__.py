"""What other systems call their packages, and how scripts ask for them."""
