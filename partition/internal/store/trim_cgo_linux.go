package store

/*
#include <malloc.h>

static void trim(void) {
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}
*/
import "C"

// trimC returns to the system what Pebble's cache has freed. glibc keeps it otherwise.
func trimC() { C.trim() }
