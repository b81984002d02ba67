version: v2
lint:
  use: [STANDARD]
  except:
    # Folders are named after the Go packages that they hold.
    - PACKAGE_DIRECTORY_MATCH
