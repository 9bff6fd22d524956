# selene's standard library. lua-language-server checks what is inside `vim`.
base: lua51
globals:
  assert:
    args:
      - type: any
      - type: string
        required: false
  vim:
    any: true
