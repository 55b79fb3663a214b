/* One image for microrig and QEMU. The command line defines FLASH and RAM. */
ENTRY(start)
SECTIONS {
    .text FLASH : { KEEP(*(.start)) *(.text*) *(.rodata* .srodata*) }
    .bss RAM (NOLOAD) : { *(.data* .sdata* .bss* .sbss*) }
    /DISCARD/ : { *(.ARM.exidx*) }
    stack_top = RAM + 0x100000;
}
