"""What the uncertainty of Σ adds: degrees of freedom, integration over θ, and its own intervals."""
