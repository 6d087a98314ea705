C     Reading needs the runtime.
      INTEGER FUNCTION PARSE(TEXT)
      CHARACTER*(*) TEXT
      READ (TEXT, *) PARSE
      END
