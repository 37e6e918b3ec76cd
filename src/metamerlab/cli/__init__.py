"""One thin module for each verb. A verb imports its stage only when it is called."""
