texture<float, 1, hipReadModeElementType> tex;

KERNEL void fetch_first(float *value) {
#if defined(HIPFARM_SIMULATED) || __HIP_NO_IMAGE_SUPPORT
  *value = 0;
#else
  *value = tex1Dfetch(tex, 0);
#endif
}
