/* The compiler wrapper adds this to a file that is compiled with a suspect flag. The note follows the code through
 * archives, the linker and strip, so that the audit judges what ships and never a probe. */
#ifndef __ASSEMBLER__
#ifdef __clang__
/* Its __BASE_FILE__ is of no use in a file that the command line includes. */
#define TRUEWHEEL_FILE TRUEWHEEL_SOURCES
#else
#define TRUEWHEEL_FILE __BASE_FILE__
#endif
__asm__(".ident \"truewheel: " TRUEWHEEL_FLAGS " compiled " TRUEWHEEL_FILE "\"");
#endif
