# Writes the C file that holds `files` under `names`. Run by cox_embed_table.
set(text "#include \"base/embed.h\"\n")
set(table "")
set(index 0)
foreach(name file IN ZIP_LISTS names files)
  file(SIZE "${file}" size)
  file(SHA256 "${file}" hash)
  string(SUBSTRING "${hash}" 0 16 hash)
  set(symbol "cox_embedded_${index}")
  string(APPEND text
    "extern const char ${symbol}[];\n"
    "__asm__(\".pushsection .rodata\\n${symbol}: .incbin \\\"${file}\\\"\\n.byte 0\\n.popsection\");\n")
  string(APPEND table "    {\"${name}\", ${symbol}, ${size}, \"${hash}\"},\n")
  math(EXPR index "${index} + 1")
endforeach()
file(WRITE "${output}" "${text}const struct cox_embedded cox_embedded_files[] = {\n${table}    {0}};\n")
