"""The camera node: find people, estimate their 2D poses and follow them."""
