module constants
  include 'base.inc'
end module
