"""Modern→retro translation: MAG's retoucher, its three baselines, and KID to compare them."""
