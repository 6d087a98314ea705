target remote 127.0.0.1:61779
define run
  continue
end
define r
  continue
end
