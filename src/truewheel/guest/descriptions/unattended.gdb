if $_isvoid($_exitcode)
  backtrace 30
  kill
end
