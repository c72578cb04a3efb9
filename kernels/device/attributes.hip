// The cases count on this being all the constant memory of the module.
__constant__ char constant_data[128] = {1};

KERNEL void empty() {}
