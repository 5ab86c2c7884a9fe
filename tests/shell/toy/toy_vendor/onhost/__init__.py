def count_devices(context):
    return 2
