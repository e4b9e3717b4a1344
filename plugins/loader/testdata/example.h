/* The example driver as a base for others, with its entry renamed to example_entry. */
#include "ireerun_driver.h"

#define ireerun_driver_entry example_entry
#include "../../../examples/c-driver/driver.c"
#undef ireerun_driver_entry
