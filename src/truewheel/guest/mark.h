/* The compiler wrapper adds this to a file that is compiled with a suspect flag. The note follows the code through
 * archives, the linker and strip, so that the audit judges what ships and never a probe. */
#ifndef __ASSEMBLER__
__asm__(".ident \"truewheel: " TRUEWHEEL_MARK "\"");
#endif
