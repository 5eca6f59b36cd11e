# Sites are told who is fetching from them. Put your own email address or URL here.
# contact: you@example.org

datasets:
  # Freely licensed firearms from Wikimedia Commons, and things that detectors mistake for them.
  # The look-alikes go to annotators too; add `negative: true` only if you vouch that none shows a gun.
  commons:
    classes: {gun: [pistol, revolver, handgun, rifle, shotgun]}
    sources:
      - name: firearms
        mediawiki: https://commons.wikimedia.org/w/api.php
        category: [Pistols, Revolvers, Rifles, Shotguns, Submachine guns, People with firearms]
        depth: 2
        only_licences: [Public domain, CC0, CC BY, CC BY-SA]
        limit: 2000
      - name: look-alikes
        mediawiki: https://commons.wikimedia.org/w/api.php
        search: [cordless drill, hair dryer, folded umbrella, glue gun, barcode scanner]
        only_licences: [Public domain, CC0, CC BY, CC BY-SA]
        limit: 1000

  # Film stills by gun model, each tagged with its model and grouped by its film.
  # They are copyrighted, so a release holds links to them. Ask IMFDB before a large crawl.
  imfdb:
    classes: {gun: [pistol, revolver, handgun, rifle, shotgun]}
    sources:
      - name: stills
        mediawiki: https://www.imfdb.org/api.php
        model: [Glock 17, Beretta 92FS, Colt Python, Remington 870, AKM, M16A1]
        delay_seconds: 2
        limit: 3000

  # A new set in the manner of YouTube-GDD: searches, a frame every 2 s, no static frames and no game footage.
  youtube:
    classes: {gun: [pistol, revolver, handgun, rifle, shotgun], person: []}
    sources:
      - {name: ranges, videos: "ytsearch50:shooting range", max_duration_seconds: 1200, max_frames_per_video: 20}
      - {name: shows, videos: "ytsearch50:gun show", max_duration_seconds: 1200, max_frames_per_video: 20}

  # YouTube-GDD itself, from the videos that are still there. First copy its labels and its video list
  # from https://github.com/UCAS-GYX/YouTube-GDD into a folder `youtube-gdd` beside this file.
  youtube-gdd:
    classes: {gun: [], person: []}
    sources:
      - name: published
        youtube_gdd: youtube-gdd/YouTube-GDD_test_labels.zip
        video_list: youtube-gdd/configs/videolist.txt
        homepage: https://github.com/UCAS-GYX/YouTube-GDD
