def answer():
    cdef int number = 7
    return number
