config:
  profiles:
    - plugins:
        multiPoint:
          enabled:
            - {name: FastDisks, weight: 5}
