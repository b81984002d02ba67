package main

// With cgo, Pebble keeps its cache in C's heap, and replaces blocks from every thread. By default glibc gives
// threads arenas of their own, each of which keeps what it has freed, and that doubles the cache's size.

/*
#include <malloc.h>

// A constructor runs before Go starts its threads.
__attribute__((constructor)) static void limit_arenas(void) {
#ifdef __GLIBC__
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, 256 << 10);
#endif
}
*/
import "C"
