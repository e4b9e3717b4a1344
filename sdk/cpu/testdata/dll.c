// The entry point of a test library for Windows. It runs the constructors, which a C library would do.
extern void (*__CTOR_LIST__[])(void);

int start(void *library, unsigned reason, void *reserved) {
  enum { PROCESS_ATTACH = 1 };
  for (int i = 1; reason == PROCESS_ATTACH && __CTOR_LIST__[i]; i++) __CTOR_LIST__[i]();
  return 1;
}
