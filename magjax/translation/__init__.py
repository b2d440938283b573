"""Modern→retro translation: MAG's retoucher, the CycleGAN baseline, and KID to compare them."""
